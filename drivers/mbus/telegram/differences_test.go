package telegram

// differences are the samples' records, by frame and index, that libmbus gets wrong or leaves undecoded, with what is right.
// It also gives values for records in an error state, which need no list.
var differences = map[string]string{
	// It prints dates that cannot be: 2000-00-00, 1900-01-00 for a time marked invalid, and 2027 for "every year".
	"ACW_Itron-BM-plus-m 2":        "date_storage1=!",
	"itron_bm_+m 2":                "date_storage1=!",
	"REL-Relay-Padpuls2 1":         "time=!",
	"landis+gyr_ultraheat_t230 32": "time_storage510=!",

	// It ignores the extension that makes a record a duration or a date, and so gives 41,065,374.6 °C.
	"SEN_Pollustat 12":             "volume_flow_first_below_limit_s=11582321",
	"SEN_Pollustat 13":             "volume_flow_first_above_limit_s=756",
	"landis+gyr_ultraheat_t230 19": "power_last_end_max_tariff1=!",
	"landis+gyr_ultraheat_t230 20": "volume_flow_last_end_max_tariff1=!",
	"landis+gyr_ultraheat_t230 21": `flow_temperature_last_end_max_tariff1="2011-08-26T20:50:00"`,
	"landis+gyr_ultraheat_t230 22": `return_temperature_last_end_max_tariff1="2011-08-09T11:43:00"`,

	// It has 135 with no unit, where the code means the first counter's unit, litres.
	"manual_frame2 1": "volume_m3_storage1=0.135",
	// It has nothing for this unknown code.
	"sen_pollutherm 2": "raw_7b=302",
}
