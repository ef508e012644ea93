// Package provider holds all that is particular to a vendor or a server: its
// windows, the wording of its refusals, its quirks, and what it has shown of a model.
package provider

import (
	"net/http"
	"regexp"
	"strings"
)

const azureDeployments = "/deployments/"

// ModelInPath is the model that a path names, as Azure's do, or "".
func ModelInPath(path string) string {
	_, rest, _ := strings.Cut(path, azureDeployments)
	model, _, _ := strings.Cut(rest, "/")
	return model
}

// PathFor is path for another model.
func PathFor(path, model string) string {
	return strings.Replace(path, azureDeployments+ModelInPath(path)+"/", azureDeployments+model+"/", 1)
}

// KeyHeader names the header that takes a held key in place of the protocol's
// own, or is "". Azure, and gateways that stand in for it, have one.
func KeyHeader(host string, given http.Header) string {
	if given["Api-Key"] != nil || strings.HasSuffix(host, ".azure.com") {
		return "Api-Key"
	}
	return ""
}

// A Claude from before thinking was bound to its prompt needs it kept during a tool
// loop. Binding began after 5.0, whose name has no minor version but may have a date.
var earlierClaude = regexp.MustCompile(`(?i)claude[-_.]((haiku|sonnet|opus|fable)[-_.])?([2-4]\b|5($|[:@\[]|[-_.](0\b|\d{4}|[a-z])))`)

// BindsReasoning reports whether signed reasoning must go when the prompt before it changes.
func BindsReasoning(model string, signedByAnthropic bool) bool {
	claude := signedByAnthropic || strings.Contains(strings.ToLower(model), "claude")
	return claude && !earlierClaude.MatchString(model)
}

// emptiesOpenObjects is true of Gemini, which answers {} where a schema does
// not declare an object's properties.
func emptiesOpenObjects(model string) bool { return strings.Contains(strings.ToLower(model), "gemini") }
