// Command checker asks Porcupine whether the history of each key is linearizable.
//
// It reads one JSON operation a line from the file that its argument names. It prints "accepted", or
// "rejected" and a key, whose history it then draws in FILE.html. It exits 0 only with a verdict.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"sort"
	"time"

	"github.com/anishathalye/porcupine"
)

// patience is how long the search may take for one key.
const patience = time.Minute

// view is what a client sees of a list: its length, and a digest of its items in their order.
type view struct {
	Length uint64
	Digest uint64
}

// operation is a read, or else an append of Item. Either saw the list as it was before.
type operation struct {
	Key   string
	Task  int
	Item  *uint64
	Began int64
	Ended int64
	Saw   view
}

var model = porcupine.Model{
	Init: func() any { return view{} },
	Step: func(state, input, output any) (bool, any) {
		list, item := state.(view), input.(*uint64)
		if output.(view) != list {
			return false, list
		}
		if item == nil {
			return true, list
		}
		return true, view{list.Length + 1, list.Digest*1000003 + *item}
	},
	DescribeOperation: func(input, output any) string {
		if item := input.(*uint64); item != nil {
			return fmt.Sprintf("append %d after %v", *item, output)
		}
		return fmt.Sprintf("read %v", output)
	},
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: checker FILE")
	}
	histories, err := read(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	verdict, err := judge(histories, os.Args[1]+".html")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(verdict)
}

func read(path string) (map[string][]porcupine.Operation, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	histories := map[string][]porcupine.Operation{}
	decoder := json.NewDecoder(file)
	decoder.DisallowUnknownFields()
	for decoder.More() {
		var op operation
		if err := decoder.Decode(&op); err != nil {
			return nil, err
		}
		histories[op.Key] = append(histories[op.Key], porcupine.Operation{
			ClientId: op.Task, Input: op.Item, Call: op.Began, Output: op.Saw, Return: op.Ended,
		})
	}
	if len(histories) == 0 {
		return nil, fmt.Errorf("%s holds no operation", path)
	}
	return histories, nil
}

// judge takes the keys one by one, as a history is linearizable if that of each key is.
func judge(histories map[string][]porcupine.Operation, drawing string) (string, error) {
	keys := make([]string, 0, len(histories))
	for key := range histories {
		keys = append(keys, key)
	}
	sort.Strings(keys)
	for _, key := range keys {
		switch porcupine.CheckOperationsTimeout(model, histories[key], patience) {
		case porcupine.Ok:
		case porcupine.Illegal:
			_, search := porcupine.CheckOperationsVerbose(model, histories[key], patience)
			return "rejected " + key, porcupine.VisualizePath(model, search, drawing)
		default:
			return "", fmt.Errorf("no verdict on %s after %v", key, patience)
		}
	}
	return "accepted", nil
}
