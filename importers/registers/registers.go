// Package registers turns a vendor's register map, as CSV or an .xlsx workbook, into a Modbus profile.
//
// It does not guess. What a file leaves open is an error that names the option that settles it, a row
// that cannot be used is left out and reported, and so is a cell that could change a value and was not applied.
package registers

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"tidegate/drivers/modbus"
	"tidegate/importers/convert"
	"tidegate/importers/workbook"
)

// maxPoints is the most that one import takes.
const maxPoints = 20_000

// Options settle what a file leaves open. Each is named as its flag.
type Options struct {
	Name      string   // of the profile; by default, from the first file's name
	Addresses string   // wire, from-1, register or hex
	Table     string   // for rows that name none
	Order     string   // for rows that name none
	Decimal   string   // point or comma
	Strings   string   // what the 8 of string[8] counts: registers or bytes
	B8        string   // the half of a register that an address ending in .b8 means: high or low
	InUnit    string   // what the 10 of a unit such as 10V does: multiply or divide
	Times     string   // what the 10 of x10 does: multiply or divide
	Pairs     string   // what rows named high and low are, where that is in doubt: join or apart
	Sheets    []string // of a workbook, by name or number
	Columns   []string // role=header, role=number or role=none
	Types     []string // word=type[:order][*scale] or word=skip
	Writable  bool     // keep the file's write access
}

// File is one input.
type File struct {
	Name string
	Data []byte
}

// Import reads all the files into one profile.
func Import(files []File, o Options) (*convert.Profile, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	p := &profile{Options: &o}
	for _, f := range files {
		if err := p.addFile(f); err != nil {
			return nil, fmt.Errorf("%s: %w", f.Name, err)
		}
	}
	stem := strings.TrimSuffix(filepath.Base(files[0].Name), filepath.Ext(files[0].Name))
	return p.finish(cmp.Or(o.Name, convert.Identifier(stem), "imported"))
}

func (p *profile) addFile(f File) error {
	name := filepath.Base(f.Name)
	if !bytes.HasPrefix(f.Data, []byte("PK\x03\x04")) {
		s, err := readCSV(f.Data, p.Columns)
		if err != nil {
			return err
		}
		return p.addSheet(name, s)
	}
	book, err := workbook.Read(f.Data)
	if err != nil {
		return err
	}
	sheets, others, err := readWorkbook(book, p.Sheets, p.Columns)
	if err != nil {
		return err
	}
	if book.HasComments {
		p.note("%s: the comments on its cells were not read", name)
	}
	if len(others) > 0 {
		p.note("%s: sheets that were not read: %s; --sheet chooses", name, listed(others))
	}
	for _, s := range sheets {
		if err := p.addSheet(fmt.Sprintf("%s[%s]", name, s.name), s); err != nil {
			return fmt.Errorf("sheet `%s`: %w", s.name, err)
		}
	}
	return nil
}

func (o *Options) check() error {
	o.Order = strings.ToUpper(o.Order)
	_, err := modbus.ParseTable(cmp.Or(o.Table, "holding"))
	switch {
	case err != nil:
		return fmt.Errorf("--table: %w", err)
	case !oneOf(o.Addresses, "", "wire", "from-1", "register", "hex"):
		return errors.New("--addresses must be wire, from-1, register or hex")
	case !oneOf(o.Order, "", "ABCD", "CDAB", "BADC", "DCBA"):
		return errors.New("--order must be ABCD, CDAB, BADC or DCBA")
	case !oneOf(o.Decimal, "", "point", "comma"):
		return errors.New("--decimal must be point or comma")
	case !oneOf(o.Strings, "", "registers", "bytes"):
		return errors.New("--strings must be registers or bytes")
	case !oneOf(o.B8, "", "high", "low"):
		return errors.New("--b8 must be high or low")
	case !oneOf(o.InUnit, "", "multiply", "divide"):
		return errors.New("--in-unit must be multiply or divide")
	case !oneOf(o.Times, "", "multiply", "divide"):
		return errors.New("--times must be multiply or divide")
	case !oneOf(o.Pairs, "", "join", "apart"):
		return errors.New("--pairs must be join or apart")
	}
	return nil
}
