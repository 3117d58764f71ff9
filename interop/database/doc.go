// Package database tests the outbox and the de-duplication store on PostgreSQL
// and MariaDB, under kill -9, and for speed. It starts the servers itself, on
// loopback, from Debian's packages postgresql, mariadb-server-core and
// mariadb-client-core.
package database
