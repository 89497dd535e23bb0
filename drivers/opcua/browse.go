//go:build !slim

package opcua

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"tidegate/drivers"
)

const (
	browsePage  = 500
	maxChildren = 100_000 // of one node, and of all that a finder keeps
	maxName     = 1024    // bytes in a child's name or id
)

// child is a node below another.
type child struct {
	name     string
	id       *ua.NodeID
	variable bool
	property bool
}

// dataNodes are the classes of node that a path leads through.
const dataNodes = ua.NodeClassObject | ua.NodeClassVariable

// children lists the nodes of some classes below a node. It returns a refusal if the server will not.
func (s *session) children(ctx context.Context, parent *ua.NodeID, classes ua.NodeClass) (found []child, _ error) {
	first, err := call[*ua.BrowseResponse](ctx, s.channel, &ua.BrowseRequest{
		View:                          &ua.ViewDescription{ViewID: standardNode(0)},
		RequestedMaxReferencesPerNode: browsePage,
		NodesToBrowse: []*ua.BrowseDescription{{
			NodeID:          parent,
			ReferenceTypeID: standardNode(id.HierarchicalReferences),
			IncludeSubtypes: true,
			NodeClassMask:   uint32(classes),
			ResultMask:      uint32(ua.BrowseResultMaskAll),
		}},
	})
	if err != nil {
		return nil, err
	}
	results := first.Results
	for range maxChildren / 10 {
		if len(results) != 1 {
			return nil, s.broken("it gave %d lists for one node", len(results))
		}
		if !isGood(results[0].StatusCode) {
			return nil, refusal{results[0].StatusCode}
		}
		found = s.appendChildren(found, results[0].References)
		if len(results[0].ContinuationPoint) == 0 {
			return found, nil
		}
		if len(found) > maxChildren {
			break
		}
		next, err := call[*ua.BrowseNextResponse](ctx, s.channel,
			&ua.BrowseNextRequest{ContinuationPoints: [][]byte{results[0].ContinuationPoint}})
		if err != nil {
			return nil, err
		}
		results = next.Results
	}
	return nil, s.broken("its list of a node's children does not end")
}

// appendChildren leaves out the nodes of other servers.
func (s *session) appendChildren(found []child, references []*ua.ReferenceDescription) []child {
	for _, r := range references {
		node := ua.NewNodeIDFromExpandedNodeID(r.NodeID)
		if r.NodeID.ServerIndex != 0 || len(r.BrowseName.Name) > maxName || len(node.StringID()) > maxName {
			continue
		}
		if uri := r.NodeID.NamespaceURI; uri != "" {
			index := slices.Index(s.namespaces, uri)
			if index < 0 || node.SetNamespace(uint16(index)) != nil {
				continue
			}
		}
		found = append(found, child{
			name:     r.BrowseName.Name,
			id:       node,
			variable: r.NodeClass == ua.NodeClassVariable,
			property: r.ReferenceTypeID.Namespace() == 0 && r.ReferenceTypeID.IntID() == id.HasProperty,
		})
	}
	return found
}

// notFound is why one point has no node, while the session is sound.
type notFound struct{ error }

// finder finds the nodes of points, and browses each folder once.
type finder struct {
	session  *session
	sources  drivers.Sources // the namespaces that its points name by their index
	progress func()
	folders  map[string]map[string][]*ua.NodeID // by the parent's id, and then by name
	kept     int
}

func (f *finder) find(ctx context.Context, p *point) (node *ua.NodeID, err error) {
	node = standardNode(id.ObjectsFolder)
	if p.node.identifier != nil {
		node, err = f.session.nodeID(p.node)
		if err == nil && p.node.index != 0 {
			err = f.checkNamespace(p.node.index)
		}
		if err != nil {
			return nil, notFound{err}
		}
	}
	for _, name := range p.path {
		folder, err := f.folder(ctx, node)
		if errors.As(err, new(refusal)) && f.session.life.Err() == nil {
			return nil, notFound{fmt.Errorf("looking for %q: %w", name, err)}
		} else if err != nil {
			return nil, err
		}
		switch len(folder[name]) {
		case 0:
			return nil, notFound{fmt.Errorf("the server has no %q on that path", name)}
		case 1:
			node = folder[name][0]
		default:
			return nil, notFound{fmt.Errorf("several nodes on that path are named %q; use `node`", name)}
		}
	}
	return node, nil
}

func (f *finder) folder(ctx context.Context, parent *ua.NodeID) (map[string][]*ua.NodeID, error) {
	if folder, known := f.folders[parent.String()]; known {
		return folder, nil
	}
	children, err := f.session.children(ctx, parent, dataNodes)
	if err != nil {
		return nil, err
	}
	f.progress()
	folder := map[string][]*ua.NodeID{}
	for _, c := range children {
		// Two, that differ, are enough to show that a name is ambiguous.
		if same := folder[c.name]; len(same) < 2 && !slices.ContainsFunc(same, c.id.Equal) {
			folder[c.name] = append(same, c.id)
		}
	}
	f.kept += len(children)
	if f.folders == nil || f.kept > maxChildren {
		f.folders = map[string]map[string][]*ua.NodeID{}
		f.kept = len(children)
	}
	f.folders[parent.String()] = folder
	return folder, nil
}
