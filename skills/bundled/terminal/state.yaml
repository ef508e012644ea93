mode: step
keep: 1
# The schema holds everything that a later step needs.
recall: false
index: false
example: {files: {file_7: null, file_9: /srv/logs}}
wipe: {entries: 2, share: 0.5}
