"""millpond as SQLAlchemy's pool: `create_engine(url, poolclass=MillpondPool)`."""

from .adapters.sqlalchemy import MillpondPool, PoolTimeoutError

__all__ = ["MillpondPool", "PoolTimeoutError"]
