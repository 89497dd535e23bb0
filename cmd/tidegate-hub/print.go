package main

import (
	"cmp"
	"encoding/json"
	"fmt"

	"tidegate/internal/inert"
)

func cell(text string) string { return cmp.Or(inert.Text(text), "-") }

func printJSON(value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Printf("%s\n", inert.JSON(data))
	}
	return err
}
