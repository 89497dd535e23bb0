// Package history keeps readings and events on the card, whether or not they were delivered.
//
// What is added survives a crash of the process at once, in a journal on tmpfs, and goes to the card
// in batches. Damage costs only the blocks that it touches. docs/history.md has the format.
package history
