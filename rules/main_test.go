package rules_test

import (
	"testing"

	"tidegate/rules"
	"tidegate/rules/nodes"
)

func TestMain(m *testing.M) {
	rules.AllKinds = nodes.Kinds()
	m.Run()
}
