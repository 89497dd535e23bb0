package command

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ParamsHelp describes the argument of ParamsArgument.
const ParamsHelp = "PARAMS is JSON, or @FILE to read it from a file, or - to read it from standard input.\n" +
	"For config.set, @FILE may be the config itself, if its name ends in .yaml or .yml."

// ParamsArgument returns the parameters that an argument on the command line gives a method.
func ParamsArgument(method, argument string) (json.RawMessage, error) {
	var source io.Reader = strings.NewReader(argument)
	if argument == "-" {
		source = os.Stdin
	} else if path, ok := strings.CutPrefix(argument, "@"); ok {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		source = f
	}
	text := transform.NewReader(source, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(text, MaxRequest+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxRequest {
		return nil, fmt.Errorf("PARAMS is over the limit of %d bytes", MaxRequest)
	}
	if !utf8.Valid(data) {
		return nil, errors.New("PARAMS is not UTF-8; save the file in that encoding")
	}
	if method == "config.set" && namesYAMLFile(argument) {
		return json.Marshal(map[string]string{"yaml": string(data)})
	}
	var params json.RawMessage
	if err := json.Unmarshal(data, &params); err != nil {
		return nil, fmt.Errorf(`PARAMS must be JSON, such as '{"device":"boiler-1"}': %w`, err)
	}
	return params, nil
}

func namesYAMLFile(argument string) bool {
	extension := strings.ToLower(filepath.Ext(argument))
	return strings.HasPrefix(argument, "@") && (extension == ".yaml" || extension == ".yml")
}
