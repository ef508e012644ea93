package tokenize

import (
	"maps"
	"testing"

	loader "github.com/pkoukk/tiktoken-go-loader"
)

func TestTheEmbeddedVocabularyIsThePublishedOne(t *testing.T) {
	published, err := loader.NewOfflineLoader().LoadTiktokenBpe("o200k_base.tiktoken")
	if err != nil {
		t.Fatal(err)
	}
	if ranks := o200k().ranks; len(ranks) != vocabularyTokens || !maps.Equal(ranks, published) {
		t.Errorf("the %d embedded tokens differ from the %d published ones", len(ranks), len(published))
	}
}
