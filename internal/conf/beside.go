package conf

import "reflect"

// DecodeBeside is Decode for a struct that shares its mapping with any of the other keys, which the caller reads with Get.
func (n Node) DecodeBeside(into any, others []string) {
	n.decodeStruct(reflect.ValueOf(into).Elem(), others)
}
