package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// Graph describes the program. An edge may also lead to `drop` or `buffer`, which are then nodes of no chain.
func (p *Program) Graph() Graph {
	g := Graph{Nodes: []GraphNode{}, Edges: []GraphEdge{}}
	roots := map[*compiledNode]bool{}
	ends := map[*compiledNode]bool{}
	for _, root := range p.roots {
		roots[root] = true
	}
	for _, n := range p.nodes {
		g.Nodes = append(g.Nodes, GraphNode{
			ID:      n.id,
			Chain:   n.chain,
			Kind:    n.kind,
			Summary: n.summary,
			For:     n.selection,
			Root:    roots[n] || n.isSource,
		})
		if n.following != nil {
			g.Edges = append(g.Edges, GraphEdge{From: n.id, To: n.following.id})
		}
		for _, relation := range slices.Sorted(maps.Keys(n.next)) {
			for _, target := range n.next[relation] {
				if target == nil {
					target = bufferTarget
				}
				edge := GraphEdge{n.id, target.id, relation}
				if relation == Inner {
					edge.Relation = n.kind
				}
				g.Edges = append(g.Edges, edge)
				ends[target] = true
			}
		}
	}
	for _, end := range []*compiledNode{bufferTarget, dropTarget} {
		if ends[end] {
			g.Nodes = append(g.Nodes, GraphNode{ID: end.id, Kind: end.id})
		}
	}
	return g
}

// Mermaid draws the graph as a flowchart, with a box around each chain.
func (g Graph) Mermaid() string {
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	keys := map[string]int{}
	for i, n := range g.Nodes {
		keys[n.ID] = i
		if n.Chain == "" {
			fmt.Fprintf(&b, "  n%d((\"%s\"))\n", i, n.ID)
			continue
		}
		if i == 0 || g.Nodes[i-1].Chain != n.Chain {
			fmt.Fprintf(&b, "  subgraph c%d[\"%s\"]\n", i, mermaidText(n.Chain))
		}
		lines := []string{mermaidText(n.ID + ": " + n.Kind)}
		if n.Summary != "" {
			lines = append(lines, mermaidText(n.Summary))
		}
		if n.For != nil {
			lines = append(lines, mermaidText(fmt.Sprintf("for %.80s", strings.Join(n.For, ", "))))
		}
		shape := "    n%d[\"%s\"]\n"
		if n.Root {
			shape = "    n%d([\"%s\"])\n"
		}
		fmt.Fprintf(&b, shape, i, strings.Join(lines, "<br>"))
		if i+1 == len(g.Nodes) || g.Nodes[i+1].Chain != n.Chain {
			b.WriteString("  end\n")
		}
	}
	for _, e := range g.Edges {
		arrow := "-->"
		if e.Relation != "" {
			arrow = `-->|"` + mermaidText(e.Relation) + `"|`
		}
		fmt.Fprintf(&b, "  n%d %s n%d\n", keys[e.From], arrow, keys[e.To])
	}
	return b.String()
}

// mermaidText writes as entities whatever Mermaid could take for markup.
func mermaidText(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" .,:-+=/()", r) {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return b.String()
}
