// Package database tests the outbox and the de-duplication store on PostgreSQL,
// MariaDB and MySQL, through GORM, sqlx and pgx, under kill -9, and for speed.
// It starts the servers itself, on loopback. CONTRIBUTING.md says how to install them.
package database
