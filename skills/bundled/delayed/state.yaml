mode: step
keep: 1
example: {bin: bin_4}
