// Command tlogcheck checks an Outseal checkpoint or proof with the code that guards Go's own
// checksum database, and prints the size of the log.
//
//	tlogcheck VERIFIER CHECKPOINT
//	tlogcheck VERIFIER INCLUSION-PROOF ENTRY-DIGEST
//	tlogcheck VERIFIER CONSISTENCY-PROOF OLD-CHECKPOINT
package main

import (
	"encoding/hex"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func read(path string) string {
	return string(must(os.ReadFile(path)))
}

// tlog.ParseTree takes no origin but Go's own, so the lines are split here.
func open(verifier note.Verifier, checkpoint string) tlog.Tree {
	text := must(note.Open([]byte(checkpoint), note.VerifierList(verifier))).Text
	lines := strings.Split(text, "\n")
	if len(lines) != 4 || lines[0] != verifier.Name() {
		log.Fatalf("not a checkpoint of %s", verifier.Name())
	}
	size := must(strconv.ParseInt(lines[1], 10, 64))
	return tlog.Tree{N: size, Hash: must(tlog.ParseHash(lines[2]))}
}

func hashes(lines []string) (proof []tlog.Hash) {
	for _, line := range lines {
		proof = append(proof, must(tlog.ParseHash(line)))
	}
	return proof
}

func checkProof(verifier note.Verifier, text, subject string) tlog.Tree {
	proof, checkpoint, _ := strings.Cut(text, "\n\n")
	lines := strings.Split(proof, "\n")
	tree := open(verifier, checkpoint)
	if lines[0] == "c2sp.org/tlog-proof@v1" {
		index := must(strconv.ParseInt(strings.TrimPrefix(lines[1], "index "), 10, 64))
		leaf := tlog.RecordHash(must(hex.DecodeString(subject)))
		check(tlog.CheckRecord(hashes(lines[2:]), tree.N, tree.Hash, index, leaf))
		return tree
	}
	old := open(verifier, read(subject))
	if lines[0] != fmt.Sprint("old ", old.N) {
		log.Fatalf("not a proof from %d entries", old.N)
	}
	check(tlog.CheckTree(hashes(lines[1:]), tree.N, tree.Hash, old.N, old.Hash))
	return tree
}

func main() {
	verifier := must(note.NewVerifier(os.Args[1]))
	if len(os.Args) == 3 {
		fmt.Println(open(verifier, read(os.Args[2])).N)
	} else {
		fmt.Println(checkProof(verifier, read(os.Args[2]), os.Args[3]).N)
	}
}
