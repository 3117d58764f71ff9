// Package config tests that our configs load with the usual libraries, which stay out of our users' go.mod.
package config
