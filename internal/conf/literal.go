package conf

// Literal returns what to write in a config so that it is read as s, with no variable replaced.
func Literal(s string) string {
	return variable.ReplaceAllStringFunc(s, func(match string) string { return "$" + match })
}

// VariablesIn lists each `${NAME}` and `$${NAME}` that is written in s.
func VariablesIn(s string) []string { return variable.FindAllString(s, -1) }
