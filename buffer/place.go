package buffer

import "tidegate/internal/message"

// Place returns the sequence numbers up to which a lane has been delivered, and
// of its newest message. It may be called from any goroutine.
func (c *Cursor) Place(name message.Lane) (acked, newest uint64) {
	c.buffer.mu.Lock()
	defer c.buffer.mu.Unlock()
	return c.acked[name], c.buffer.lanes[name].newest
}

// MemoryDir makes a private folder that belongs to a path, and that outlasts the process but not a power cut.
func MemoryDir(path string) (string, error) {
	dir := mirrorDir(path)
	if err := makePrivate(dir); err != nil {
		return "", err
	}
	return dir, nil
}
