package serial

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/drivers/serial/frame"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

type pointSettings struct {
	drivers.Point
	payload.Field
	Prefix   payload.Bytes            `yaml:"prefix" doc:"Only frames that begin with these bytes hold the point."`
	Request  payload.Bytes            `yaml:"request" doc:"Is sent to ask for this point, in place of the device's request."`
	Send     string                   `yaml:"send" enum:"telemetry,attribute" doc:"An attribute is sent when it changes."`
	Command  payload.Bytes            `yaml:"command" doc:"Is sent to write the point, with {value} replaced."`
	Commands map[string]payload.Bytes `yaml:"commands" doc:"What is sent for each value that may be written."`
	Allow    payload.Pattern          `yaml:"allow" doc:"Regular expression for the texts that may be written."`
	Reply    payload.Pattern          `yaml:"reply" doc:"Regular expression for the frame that confirms a write."`
	Refusal  payload.Pattern          `yaml:"refusal" doc:"Regular expression for the frame that refuses a write."`
	Answer   *payload.Field           `yaml:"answer" doc:"How the frame that fits reply is read, as the answer to a write."`
}

type reader struct {
	*payload.Selector
	prefix []byte
}

// query is a request, and the slots that its reply fills.
type query struct {
	request []byte
	slots   []int
}

type command struct {
	payload.Command
	reply, refusal payload.Pattern
	answer         *payload.Selector // nil if the reply only confirms
}

// addGroups makes the named groups of re the values that frames give.
func (s *spec) addGroups(n conf.Node, re *regexp.Regexp) {
	names := re.SubexpNames()
	for i, name := range names {
		if name != "" && re.SubexpIndex(name) == i {
			s.points = append(s.points, drivers.Point{Name: name})
		}
	}
	if len(s.points) == 0 && re.NumSubexp() > 0 {
		n.Warnf("only named groups, such as (?P<weight>[0-9.]+), are points")
	}
	decode := func(f frame.Frame, row *payload.Row) error {
		found := re.FindSubmatch(f.Body)
		if found == nil {
			return fmt.Errorf("%.40q does not fit `match`", f.Body)
		}
		for i, name := range names {
			if name != "" && found[i] != nil {
				row.Set(name, message.TextValue(string(found[i])))
			}
		}
		return nil
	}
	s.newDecoder = func(decoderOptions) decoder { return decode }
}

// profileKey is all the settings of a device that its profile depends on.
type profileKey struct {
	format, match, request string
	dialect                payload.Dialect
	start, end             string
	length                 int
	checksum               checksumSettings
}

func (s *spec) parsePoints(d *drivers.Declaration) {
	request := s.fixedBytes(d.Settings.Get("request"), s.Request)
	key := profileKey{
		format:  s.Format,
		request: string(request),
		dialect: s.Dialect,
		start:   string(s.Frame.Start),
		end:     string(s.Frame.End),
		length:  s.Frame.Length,
	}
	if re := s.Match.Regexp(); re != nil {
		key.match = re.String()
	}
	if s.Frame.Checksum != nil {
		key.checksum = *s.Frame.Checksum
	}
	s.profile = drivers.MemoAlike(d, key, func() *profile {
		s.fillProfile(d.Points, request)
		return s.profile
	})
	if s.schema != nil {
		s.checkPoints(d, request)
	}
}

// fillProfile gives s a profile of its own. Any setting that it reads must be in profileKey.
func (s *spec) fillProfile(points conf.Node, request []byte) {
	s.profile = &profile{commands: map[string]*command{}}
	var names []string
	add := func(n conf.Node, p *pointSettings) {
		r, readable := s.parsePoint(n, p)
		s.declared = append(s.declared, p.Point)
		if !readable {
			return
		}
		if own := s.fixedBytes(n.Get("request"), p.Request); len(own) > 0 {
			s.addQuery(own, len(names))
		} else if len(request) > 0 {
			s.addQuery(request, len(names))
		}
		names = append(names, p.Name)
		s.readers = append(s.readers, r)
	}
	for _, e := range points.Entries() {
		var p pointSettings
		e.Value.Decode(&p)
		p.Declare(e)
		p.Names = p.EnumNames()
		add(e.Value, &p)
	}
	switch {
	case s.Format == "":
		for _, group := range s.points {
			if !slices.ContainsFunc(s.readers, func(r reader) bool { return r.From == group.Name }) && !s.declares(group.Name) {
				add(points, &pointSettings{Point: group})
			}
		}
	case len(names) == 0:
		s.declared = append(s.declared, s.points...)
		if len(request) > 0 {
			s.queries = []query{{request: request}}
		}
		return
	}
	s.schema = message.NewSchema(message.Telemetry, names...)
}

func (s *spec) declares(name string) bool {
	return slices.ContainsFunc(s.declared, func(p drivers.Point) bool { return p.Name == name })
}

func (s *spec) checkPoints(d *drivers.Declaration, request []byte) {
	asked := 0
	for _, q := range s.queries {
		asked += len(q.slots)
	}
	switch {
	case len(s.declared) == 0:
		d.At.Errorf("a serial device needs `points`, a `format`, or a `match` with named groups")
	case asked > 0 && asked < len(s.readers):
		d.At.Errorf("some points have a `request` and others do not; give each one, or give the device one")
	case len(request) > 0 && len(s.readers) == 0:
		d.At.Errorf("there is a `request`, but no point to read from its reply")
	case asked == 0 && !s.writeOnly() && s.framing.Recovery == frame.AfterSilence && !s.framing.SilenceEnds:
		d.Settings.Get("frame").Errorf("a length alone cannot show where a frame begins; " +
			"add its `start`, its `checksum` or the `silence` between frames")
	}
}

func (s *spec) writeOnly() bool { return s.schema != nil && len(s.readers) == 0 }

// streams reports whether the sensor sends without being asked.
func (s *spec) streams() bool { return len(s.queries) == 0 && !s.writeOnly() }

func (s *spec) addQuery(request []byte, slot int) {
	i := slices.IndexFunc(s.queries, func(q query) bool { return bytes.Equal(q.request, request) })
	if i < 0 {
		i = len(s.queries)
		s.queries = append(s.queries, query{request: request})
	}
	s.queries[i].slots = append(s.queries[i].slots, slot)
}

// parsePoint finds the value of a point that does not say where it is by its
// name, where frames have names. Otherwise it is the whole frame, or only written.
func (s *spec) parsePoint(n conf.Node, p *pointSettings) (_ reader, readable bool) {
	known := drivers.Schema(s.points).Names
	readable = p.Given() || !p.Writable || len(p.Request) > 0 || slices.Contains(known, p.Name)
	switch {
	case p.Given() || !readable:
	case s.Format == "json":
		p.JSON = payload.Path{p.Name}
	case len(known) > 0:
		p.From = p.Name
	case p.Type != "":
		p.At = new(len(s.Frame.Start))
	}
	from := slices.Index(known, p.From)
	switch {
	case from >= 0 || p.From == "":
	case !s.more:
		n.Errorf("frames have no value named `%s`%s", p.From, conf.Suggest(p.From, known))
	case s.isName == nil || !s.isName(p.From):
		n.Warnf("`%s` is not a value that `format: %s` is known to have%s", p.From, s.Format, conf.Suggest(p.From, known))
	}
	usual := "number"
	if typed := p.JSON != nil || p.From != "" && s.Format != ""; typed && p.Match.Regexp() == nil && !p.Writable {
		usual = ""
	}
	selector := p.Selector(n, s.Dialect, p.Unit, usual)
	p.Kind = selector.Kind()
	if from >= 0 && p.Unit == "" && !p.Scale.Good() && !p.Divide.Good() {
		p.Unit = s.points[from].Unit
	}
	if length := s.Frame.Length; length > 0 && selector.End() > length {
		n.Errorf("the field ends at byte %d, and a frame has %d", selector.End(), length)
	}
	if p.Send == "attribute" {
		s.attributes = append(s.attributes, p.Name)
	}
	s.parseCommand(n, p, selector)
	return reader{Selector: selector, prefix: p.Prefix}, readable
}

func (s *spec) parseCommand(n conf.Node, p *pointSettings, selector *payload.Selector) {
	given := len(p.Command) > 0 || len(p.Commands) > 0
	switch {
	case p.Writable && !given:
		n.Errorf("a writable point needs a `command`, such as \"SET {value}\\r\\n\", or `commands`")
	case !p.Writable && (given || p.Reply.Regexp() != nil || p.Allow.Regexp() != nil):
		n.Errorf("`command`, `commands`, `reply` and `allow` need `writable: true`")
	case p.Refusal.Regexp() != nil && p.Reply.Regexp() == nil:
		n.Errorf("`refusal` needs a `reply` too")
	case p.Answer != nil && p.Reply.Regexp() == nil:
		n.Errorf("`answer` needs a `reply` too, which tells its frame from others")
	case p.Answer != nil && p.Answer.From != "":
		n.Get("answer").Errorf("an answer is read from the frame itself; use `match`, `field`, `json` or `at` in place of `from`")
	case given:
		c := &command{
			reply:   p.Reply,
			refusal: p.Refusal,
			Command: payload.Command{Selector: selector, Allow: p.Allow, Marks: s.marks, Seal: s.seal},
		}
		payload.Declare(&c.Command, n, p.Command, p.Commands)
		if p.Answer != nil {
			c.answer = p.Answer.Selector(n.Get("answer"), s.Dialect, "", "text")
		}
		s.commands[p.Name] = c
		p.ReadsAs = c.ReadsAs
	}
}

// outcome is what a frame says of a write.
type outcome struct {
	answer message.Value
	err    error
}

// outcomeOf says whether a frame is the reply to a write, and what it says.
func (c *command) outcomeOf(f frame.Frame) (_ outcome, isReply bool) {
	if c.refusal.Matches(f.Body) {
		return outcome{err: fmt.Errorf("%w: %.60q", drivers.ErrRefused, f.Body)}, true
	}
	isReply = c.reply.Matches(f.Body)
	if !isReply || c.answer == nil {
		return outcome{}, isReply
	}
	v, _ := c.answer.Read(&payload.Source{Raw: f.Raw, Body: f.Body})
	if !v.Good() {
		return outcome{err: fmt.Errorf("%w: the reply %.60q does not hold the point's `answer`",
			drivers.ErrOutcomeUnknown, f.Body)}, true
	}
	return outcome{answer: v}, true
}
