package contract

const (
	patchOpen   = "<state_patch>"
	patchClose  = "</state_patch>"
	recallOpen  = "<recall>"
	recallClose = "</recall>"
)
