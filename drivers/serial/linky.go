package serial

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/checksum"
	"tidegate/drivers/payload"
	"tidegate/drivers/register"
	"tidegate/drivers/serial/frame"
	"tidegate/drivers/serialport"
	"tidegate/internal/message"
)

// linkyLabels are the labels of the TIC, the customer output of French meters, in its historic and its standard mode.
var linkyLabels = []struct {
	unit   string
	text   bool // the digits are an id or flags
	labels string
}{
	{unit: "Wh", labels: "BASE HCHC HCHP EJPHN EJPHPM BBRHCJB BBRHPJB BBRHCJW BBRHPJW BBRHCJR BBRHPJR EAST EAIT"},
	{unit: "Wh", labels: "EASF01 EASF02 EASF03 EASF04 EASF05 EASF06 EASF07 EASF08 EASF09 EASF10 EASD01 EASD02 EASD03 EASD04"},
	{unit: "varh", labels: "ERQ1 ERQ2 ERQ3 ERQ4"},
	{unit: "A", labels: "ISOUSC IINST IINST1 IINST2 IINST3 IMAX IMAX1 IMAX2 IMAX3 ADPS ADIR1 ADIR2 ADIR3 IRMS1 IRMS2 IRMS3"},
	{unit: "V", labels: "URMS1 URMS2 URMS3 UMOY1 UMOY2 UMOY3"},
	{unit: "W", labels: "PMAX CCASN CCASN-1 CCAIN CCAIN-1"},
	{unit: "VA", labels: "PAPP SINSTS SINSTS1 SINSTS2 SINSTS3 SINSTI SMAXIN SMAXIN-1"},
	{unit: "VA", labels: "SMAXSN SMAXSN1 SMAXSN2 SMAXSN3 SMAXSN-1 SMAXSN1-1 SMAXSN2-1 SMAXSN3-1"},
	{unit: "kVA", labels: "PREF PCOUP"},
	{unit: "min", labels: "PEJP"},
	{labels: "NTARF NJOURF NJOURF+1 RELAIS DPM1 DPM2 DPM3 FPM1 FPM2 FPM3"},
	{text: true, labels: "ADCO OPTARIF PTEC DEMAIN HHPHC MOTDETAT PPOT"},
	{text: true, labels: "ADSC VTIC DATE NGTF LTARF STGE MSG1 MSG2 PRM PJOURF+1 PPOINTE"},
}

func linkyFormat() *format {
	f := &format{
		framing:      frame.Rules{Start: []byte{stx}, End: []byte{etx}, Max: 4096}.Framing(),
		line:         serialport.Line{Baud: 1200, DataBits: 7, Parity: "even"},
		offlineAfter: 35 * time.Second,
		more:         true,
	}
	isText := map[string]bool{}
	for _, kind := range linkyLabels {
		for label := range strings.FieldsSeq(kind.labels) {
			f.points = append(f.points, drivers.Point{Name: label, Unit: kind.unit})
			isText[label] = kind.text
		}
	}
	f.isName = func(name string) bool {
		_, known := isText[strings.TrimSuffix(name, "_time")]
		return known
	}
	f.newDecoder = func(options decoderOptions) decoder { return linky{decoderOptions: options, isText: isText}.decode }
	return f
}

type linky struct {
	decoderOptions
	isText map[string]bool // by known label
}

// decode takes a frame of groups, each between LF and CR. Each has its own check, so a damaged one costs only itself.
func (l linky) decode(f frame.Frame, row *payload.Row) error {
	var damage error
	for group := range strings.FieldsFuncSeq(string(f.Body), func(c rune) bool { return c == '\n' || c == '\r' }) {
		if err := l.addGroup(group, row); err != nil {
			damage = cmp.Or(damage, fmt.Errorf("the group %.40q: %w", group, err))
		}
	}
	if len(row.Names) == 0 {
		return cmp.Or(damage, errors.New("the frame is empty"))
	}
	if damage != nil {
		l.reject(damage)
	}
	return nil
}

var errNotAGroup = errors.New("it is not a label, a value and a check")

// splitGroup verifies a group, and returns its label, its time if it has one, and its value.
func splitGroup(group string) (label, at, value string, _ error) {
	if len(group) < 4 {
		return "", "", "", errNotAGroup
	}
	check := len(group) - 1
	separator := group[check-1 : check]
	content := group[:check-1]
	// The historic mode separates with spaces, and leaves the last one out of the sum. The standard mode has tabs.
	summed := content
	if separator == "\t" {
		summed = group[:check]
	}
	if checksum.Linky.Sum([]byte(summed)) != uint32(group[check]) {
		return "", "", "", frame.ErrChecksum
	}
	label, value, found := strings.Cut(content, separator)
	if before, after, dated := strings.Cut(value, "\t"); dated {
		at = before
		value = after
	}
	separated := found && (separator == " " || separator == "\t")
	isLabel := label != "" && len(label) <= 16 && strings.Trim(label, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-") == ""
	if !separated || !isLabel || !printable([]byte(at+value)) || at != "" && len(at) != linkyTimeLength {
		return "", "", "", errNotAGroup
	}
	return label, at, strings.TrimSpace(value), nil
}

func (l linky) addGroup(group string, row *payload.Row) error {
	label, at, text, err := splitGroup(group)
	if err != nil {
		return err
	}
	if label == "DATE" {
		row.Set(label, linkyTime(at))
		return nil
	}
	isText, known := l.isText[label]
	n, err := strconv.ParseUint(text, 10, 63)
	switch {
	case isText, err != nil && !known:
		row.Set(label, message.TextValue(text))
	case err != nil:
		// The check has six bits, and so misses a digit that has turned into a letter.
		return errors.New("its value is not a number")
	default:
		row.Set(label, message.UintValue(n))
	}
	if at != "" {
		row.Set(label+"_time", linkyTime(at))
	}
	return nil
}

const linkyTimeLength = len("H261201101507")

// linkyTime reads a season and YYMMDDhhmmss. A space stands for no season, and so no zone.
func linkyTime(text string) message.Value {
	if len(text) != linkyTimeLength {
		return register.NoValue
	}
	t := meterTime(text[1:])
	if t.IsZero() {
		return register.NoValue
	}
	local := timeValue(t).Text()
	switch text[0] {
	case 'H':
		return message.TextValue(local + "+01:00")
	case 'E':
		return message.TextValue(local + "+02:00")
	case ' ':
		return message.TextValue(local)
	}
	return message.BadValue("the meter says that its clock is not to be trusted")
}
