//! Which failures to log in will not mend by themselves.

/// Whether a login that failed with this PostgreSQL SQLSTATE or MySQL error number is not worth
/// retrying. A server that is full, starting or shutting down gives other codes.
pub fn is_permanent_refusal(code: &str) -> bool {
    POSTGRES.contains(&code) || MYSQL.contains(&code)
}

const POSTGRES: [&str; 4] = [
    "28000", // an unknown role, one that may not log in, or no line for it in pg_hba.conf
    "28P01", // a wrong password
    "3D000", // an unknown database
    "42501", // no privilege to connect
];

const MYSQL: [&str; 9] = [
    "1044", // no access to the database
    "1045", // a wrong password, or an unknown user
    "1049", // an unknown database
    "1130", // the host may not connect
    "1698", // refused by a plugin that takes no password
    "1820", // an expired password, at the first statement
    "1862", // an expired password, at the login
    "3118", // a locked account, in MySQL
    "4151", // a locked account, in MariaDB
];
