mode: step
keep: 1
# The schema holds everything that a later step needs.
recall: false
index: false
example: {open: {pr_7: null, pr_9: {approved: true}}}
# One exchange closes at most one pull request.
wipe: {entries: 5, share: 0.5}
