.PHONY: servers
# The tests start servers of their own, and use no service that these packages may set up.
servers:
	$(NEED) postgresql libpq-dev mariadb-server-core mariadb-client-core pgbouncer
