// Package newuser tests the README as a new user follows it: its commands, its
// program and its test, in an empty folder outside the checkout.
package newuser
