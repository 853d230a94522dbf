// The server and fault proxy that tests/servers/run.py provides.
#ifndef SERVER_HPP
#define SERVER_HPP

#include "check.h"

#include <arpa/inet.h>
#include <libpq-fe.h>
#include <string>

/// Gives the proxy a command, and returns its answer.
inline std::string control(const std::string &command) {
    const char *port = getenv("MILLPOND_CONTROL_PORT");
    check_at(__FILE__, __LINE__, port != nullptr, "being run by tests/servers/run.py", "");
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(static_cast<uint16_t>(atoi(port)));
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(fd, reinterpret_cast<sockaddr *>(&address), sizeof address) == 0);
    CHECK(dprintf(fd, "%s\n", command.c_str()) > 0);
    std::string answer;
    for (char c; read(fd, &c, 1) == 1 && c != '\n';) answer += c;
    close(fd);
    CHECK(command == "attempts" || answer == "ok");
    return answer;
}

/// The first value of the result, "" if it has none, or "error".
inline std::string query(PGconn *pg, const std::string &sql) {
    PGresult *result = PQexec(pg, sql.c_str());
    const ExecStatusType status = PQresultStatus(result);
    std::string value = status == PGRES_TUPLES_OK || status == PGRES_COMMAND_OK ? "" : "error";
    if (PQntuples(result) > 0) value = PQgetvalue(result, 0, 0);
    PQclear(result);
    return value;
}

#endif
