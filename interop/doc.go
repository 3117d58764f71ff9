// Package interop tests our clients and our broker against the official Java and Go clients.
// It is a module of its own, so that what it needs stays out of our users' go.mod.
package interop
