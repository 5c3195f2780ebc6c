// Package explain says what holds an object, whether that is intended, and the safe way out.
//
// It has no rules of its own about changes: it previews the real handlers on the objects concerned.
package explain

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/epilog-k8s/epilog/shared/brakes"
	"github.com/epilog-k8s/epilog/shared/dispatch"
	"github.com/epilog-k8s/epilog/shared/fault"
	"github.com/epilog-k8s/epilog/shared/handler"
	"github.com/epilog-k8s/epilog/shared/object"
	"github.com/epilog-k8s/epilog/shared/plan"
	"github.com/epilog-k8s/epilog/shared/snapshot"
	"github.com/epilog-k8s/epilog/shared/view"
	"github.com/epilog-k8s/epilog/shared/writer"
)

const (
	// maxChildren keeps the tree small. Those with something to say come first.
	maxChildren = 8
	maxDryRuns  = 32
)

// Node is one object in the tree.
type Node struct {
	Object object.Object
	// Findings are what the handlers would do, or why they would not.
	Findings []plan.Finding
	// Next is when time alone makes a handler look again.
	Next time.Time
	// Facts are what else a person should know, and Advice is what they can do.
	Facts    []string
	Advice   []Advice
	Children []*Node
	// More counts the children that are not shown.
	More int
}

// Advice is a step that a person must decide on.
type Advice struct {
	When    string `json:"when"`
	Command string `json:"command"`
}

// Explainer builds trees.
type Explainer struct {
	// Config is a preview's. Its scope is where a ClusterQueue's Workloads are looked for.
	Config dispatch.Config
	// DryRun, if set, is asked whether the cluster would refuse each change.
	DryRun writer.Store
	// Program is how the person started epilog.
	Program string
	// Aim is the flags that lead any advised command to the same cluster, and Decide those that make a sweep decide alike.
	Aim, Decide []string
}

// inquiry is one explanation in the making.
type inquiry struct {
	Explainer
	view view.View
	now  time.Time

	mu      sync.Mutex
	advised map[string]bool
	nodes   map[object.Ref]*Node
	failed  error
}

// Explain returns the tree around an object. If a related read failed, it returns the tree and that error.
func (e Explainer) Explain(ctx context.Context, ref object.Ref) (*Node, error) {
	q := &inquiry{Explainer: e, view: e.Config.Source.View(), nodes: map[object.Ref]*Node{}, advised: map[string]bool{}}
	obj, err := q.view.Get(ctx, ref)
	if ref.Namespace == "" && err != nil && !fault.Is(err, fault.Gone) && !fault.CauseOf(err).Transient() {
		obj, err = object.Stub(ref), nil // what is in it can still be told
	}
	if err != nil {
		return nil, err
	}
	q.now = e.Config.Writer.Now()

	root := q.node(obj)
	q.relate(ctx, root)
	q.preview(ctx)
	if ref.Kind == object.ClusterQueueKind {
		q.sumUpQueue(ctx, root)
	}
	root.prune()
	root.walk(func(n *Node) { q.scheduleMember(ctx, n) })
	q.dryRun(ctx, root)
	root.walk(func(n *Node) { q.advise(ctx, n) })
	return root, q.failed
}

func (q *inquiry) node(obj object.Object) *Node {
	n := &Node{Object: obj}
	q.nodes[obj.Header().Ref()] = n
	return n
}

// adopt adds an object under a node, unless it is in the tree already.
func (q *inquiry) adopt(parent *Node, obj object.Object) *Node {
	if q.nodes[obj.Header().Ref()] != nil {
		return nil
	}
	child := q.node(obj)
	parent.Children = append(parent.Children, child)
	return child
}

// unread notes that part of the tree is missing.
func (q *inquiry) unread(n *Node, what string, err error) {
	if err == nil || fault.Is(err, fault.NotServed) {
		return
	}
	if n.Facts = append(n.Facts, "cannot show "+what+": "+err.Error()); fault.CauseOf(err).Failure() {
		q.failed = err
	}
}

// sweep runs the handlers on just these objects, which read all else from the real source.
func (q *inquiry) sweep(ctx context.Context, config dispatch.Config, nodes []*Node) dispatch.Outcome {
	chosen := snapshot.New()
	for _, n := range nodes {
		chosen.Put(n.Object)
	}
	config.Source, config.Writer.Scope = selection{chosen, q.view}, object.Scope{All: true}
	return dispatch.New(config).Sweep(ctx)
}

type selection struct {
	chosen *snapshot.Snapshot
	all    view.View
}

func (s selection) View() view.View { return s.all }

func (s selection) List(ctx context.Context, kind schema.GroupKind, namespace, token string) (view.Page, error) {
	return s.chosen.List(ctx, kind, namespace, token)
}

func (q *inquiry) update(ref object.Ref, change func(*Node)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if n := q.nodes[ref]; n != nil {
		change(n)
	}
}

func (q *inquiry) preview(ctx context.Context) {
	config := q.Config
	config.Wake = func(due dispatch.Due) { q.update(due.Subject(), func(n *Node) { n.Next = due.At }) }
	config.Report = func(f plan.Finding) {
		q.update(f.Object.Header().Ref(), func(n *Node) { n.Findings = append(n.Findings, f) })
		if f.Cause().Failure() {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.failed = f.Fault
		}
	}
	q.sweep(ctx, config, slices.Collect(maps.Values(q.nodes)))
}

// scheduleMember finds when an object is due that the preview decided as one of a set, which has only one time.
func (q *inquiry) scheduleMember(ctx context.Context, n *Node) {
	for _, h := range q.Config.Handlers {
		if cue, noticed := h.Notice(handler.Listed, n.Object); !noticed || !cue.Divisible || len(n.Findings) > 0 {
			continue
		}
		// The preview has reported any read that fails.
		alone, _ := h.Decide(ctx, view.Knowing(q.view, n.Object), n.Object.Header().Ref(), q.now)
		n.Next = alone.RecheckAt
	}
}

// prune cuts the tree down to what is worth showing.
func (n *Node) prune() {
	slices.SortStableFunc(n.Children, func(a, b *Node) int { return b.interest() - a.interest() })
	if extra := len(n.Children) - maxChildren; extra > 0 {
		n.Children, n.More = n.Children[:maxChildren], n.More+extra
	}
	for _, child := range n.Children {
		child.prune()
	}
}

func (n *Node) interest() int {
	score := min(len(n.Findings), 1) + min(len(n.Facts), 1) + 4*min(len(n.Children), 1)
	if n.Object.Header().Deleting() {
		score++
	}
	return score
}

// dryRun turns a planned change that the cluster would refuse into a blocked one.
func (q *inquiry) dryRun(ctx context.Context, root *Node) {
	var due []*Node
	root.walk(func(n *Node) {
		if slices.ContainsFunc(n.Findings, func(f plan.Finding) bool { return f.State == plan.Planned }) {
			due = append(due, n)
		}
	})
	if q.DryRun == nil || len(due) == 0 {
		return
	}
	config := q.Config
	config.Writer.Store, config.Writer.Brakes = q.DryRun, []writer.Brake{&brakes.Cap{Limit: maxDryRuns}}
	config.Writer.Archive = nil // nothing is about to vanish
	config.Report = func(refused plan.Finding) {
		// That the caller may not try says nothing about whether epilog's own account may.
		if cause := refused.Cause(); refused.State != plan.Blocked || cause != fault.Denied && cause != fault.Invalid && cause != fault.WebhookDown {
			return
		}
		q.update(refused.Object.Header().Ref(), func(n *Node) {
			for i, f := range n.Findings {
				if f.State == plan.Planned && f.Action == refused.Action {
					n.Findings[i] = refused
				}
			}
		})
	}
	q.sweep(ctx, config, due)
}

func (n *Node) walk(visit func(*Node)) {
	visit(n)
	for _, child := range n.Children {
		child.walk(visit)
	}
}
