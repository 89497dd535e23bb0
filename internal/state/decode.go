package state

// Decode fills in r from what Codec.Encode has made, and reports whether that made sense.
func Decode(data []byte, r Record) bool { return decode(data, false, r) }
