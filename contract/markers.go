package contract

const (
	patchOpen   = "<state_patch>"
	patchClose  = "</state_patch>"
	stateOpen   = "<execution_state>"
	stateClose  = "</execution_state>"
	recallOpen  = "<recall>"
	recallClose = "</recall>"
)
