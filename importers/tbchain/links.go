package tbchain

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"tidegate/importers/convert"
)

func (im *importer) find(name string) (*chain, error) {
	var titles []string
	for _, c := range im.chains {
		if c.title == name || c.file == name || filepath.Base(c.file) == name {
			return c, nil
		}
		titles = append(titles, c.title)
	}
	return nil, fmt.Errorf("no chain or file is named %q; the chains are %q", name, titles)
}

// linkChains finds the chain that each link leads to. Exports do not hold their own ids.
func (im *importer) linkChains() error {
	byID := map[string]*chain{}
	var links []*node
	for _, c := range im.chains {
		if c.id != "" {
			byID[c.id] = c
		}
		for _, n := range c.nodes {
			if n.class == "TbRuleChainInputNode" {
				links = append(links, n)
			}
		}
	}
	for _, n := range links {
		i := slices.IndexFunc(im.chains, func(c *chain) bool { return c != n.chain && strings.EqualFold(c.title, n.title) })
		if i >= 0 && byID[n.targetID] == nil {
			byID[n.targetID] = im.chains[i]
		}
	}
	for id, name := range im.Chains {
		c, err := im.find(name)
		if err != nil {
			return err
		}
		byID[id] = c
	}
	im.pairLastID(links, byID)
	for _, n := range links {
		n.target = byID[n.targetID]
		if n.target != nil {
			n.target.callers = append(n.target.callers, n)
		}
	}
	return nil
}

// findRoot returns the chain that readings enter, or nil if there is none. The chains have been linked.
func (im *importer) findRoot() (*chain, error) {
	if im.Root != "" {
		root, err := im.find(im.Root)
		if err == nil && root.first == nil {
			return nil, fmt.Errorf("%q has no first node, so it cannot be the root", root.title)
		}
		return root, err
	}
	for _, c := range im.chains {
		if c.first != nil && c.root {
			return c, nil
		}
	}
	for _, c := range im.chains {
		// A link from a generator does not make its target a subchain.
		isSubchain := slices.ContainsFunc(c.callers, func(n *node) bool { return n.chain.first != nil })
		if c.first != nil && !isSubchain {
			return c, nil
		}
	}
	return nil, nil
}

// pairLastID pairs the one id that is left with the one chain that it could be.
func (im *importer) pairLastID(links []*node, byID map[string]*chain) {
	open := slices.DeleteFunc(slices.Clone(links), func(n *node) bool { return byID[n.targetID] != nil })
	if len(open) == 0 {
		return
	}
	id := open[0].targetID
	if slices.ContainsFunc(open, func(n *node) bool { return n.targetID != id }) {
		return
	}
	known := slices.Collect(maps.Values(byID))
	var candidates []*chain
	for _, c := range im.chains {
		hasID := c.id != "" || slices.Contains(known, c)
		linksToIt := slices.ContainsFunc(open, func(n *node) bool { return n.chain == c })
		if c.first != nil && !hasID && !linksToIt {
			candidates = append(candidates, c)
		}
	}
	if len(candidates) == 1 {
		byID[id] = candidates[0]
		im.Say(convert.Note, "chain "+id,
			"taken to be %q, the only one that it can be among these files; --chain says otherwise", candidates[0].title)
	}
}
