package workbook

import (
	"archive/zip"
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
)

// Limits on a workbook, all of whose sheets are held in memory.
const (
	maxUnpacked = 16 << 20 // bytes of XML, and again of what cells refer to
	maxSheets   = 256
	maxFormat   = 1024      // bytes in a number format
	maxElements = 400_000   // of XML, of which a cell takes two
	maxArea     = 4_000_000 // cells, counting the empty ones before the last of each row
)

var errTooLarge = errors.New("the workbook has too many cells or sheets; save the map's sheet as CSV")

// archive is the zip file that holds a workbook's parts. It counts what is read from it.
type archive struct {
	parts    []*zip.File
	unpacked uint64
	elements int
}

func openArchive(data []byte) (*archive, error) {
	files, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, fmt.Errorf("the workbook is damaged or cut short: %w", err)
	}
	return &archive{parts: files.File}, nil
}

// part returns nil if there is none. Names have no case, and some programs write them with backslashes.
func (a *archive) part(name string) *zip.File {
	for _, part := range a.parts {
		if strings.EqualFold(strings.ReplaceAll(part.Name, `\`, "/"), name) {
			return part
		}
	}
	return nil
}

func (a *archive) hasComments() bool {
	return slices.ContainsFunc(a.parts, func(part *zip.File) bool { return strings.HasPrefix(part.Name, "xl/comments") })
}

// decode reads a part into a struct with xml tags.
func (a *archive) decode(name string, into any) error {
	part := a.part(name)
	if part == nil {
		return fmt.Errorf("the workbook is damaged: it lacks its part %.80q", name)
	}
	// archive/zip fails a part that is longer than it says.
	a.unpacked += min(part.UncompressedSize64, maxUnpacked+1)
	if a.unpacked > maxUnpacked {
		return fmt.Errorf("the workbook unpacks to more than the limit of %d MiB; save the map's sheet as CSV", maxUnpacked>>20)
	}
	content, err := unpack(part)
	if err == nil {
		a.elements += bytes.Count(content, []byte("<")) - bytes.Count(content, []byte("</"))
		if a.elements > maxElements {
			return errTooLarge
		}
		err = xml.Unmarshal(content, into)
	}
	if err != nil {
		return fmt.Errorf("the workbook's part %.80q cannot be read; save the sheet as CSV: %w", name, err)
	}
	return nil
}

// unpack reads a part to its end, where its checksum is tested.
func unpack(part *zip.File) ([]byte, error) {
	content, err := part.Open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

// link leads from one part to another.
type link struct {
	ID     string `xml:"Id,attr"`
	Type   string `xml:"Type,attr"` // a URL, whose last word says what the target is
	Target string `xml:"Target,attr"`
}

type links []link

// linksOf returns the links from a part, or from the archive itself if name is empty. Each target is a part's full name.
func (a *archive) linksOf(name string) (links, error) {
	folder, file := path.Split(name)
	list := folder + "_rels/" + file + ".rels"
	if a.part(list) == nil {
		return nil, errNotWorkbook
	}
	var source struct {
		Links links `xml:"Relationship"`
	}
	if err := a.decode(list, &source); err != nil {
		return nil, err
	}
	for i, l := range source.Links {
		target, absolute := strings.CutPrefix(l.Target, "/")
		if !absolute {
			target = path.Join(folder, target)
		}
		source.Links[i].Target = target
	}
	return source.Links, nil
}

// find returns the name of the first part of a kind, or nothing.
func (ls links) find(kind string) string {
	for _, l := range ls {
		if path.Base(l.Type) == kind {
			return l.Target
		}
	}
	return ""
}

func (ls links) withID(id string) link {
	for _, l := range ls {
		if l.ID == id {
			return l
		}
	}
	return link{}
}
