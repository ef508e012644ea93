.PHONY: bench-scripted bench-live eval-live

BENCH_ENVS ?= warehouse repository pipeline terminal web api delayed
LIVE_STEPS ?= 20
LIVE_SEEDS ?= 1
LIVE_BENCH = --env warehouse --arms off,step,reducers --steps $(LIVE_STEPS) --seeds $(LIVE_SEEDS) $(ARGS)

bench-scripted: build ## Every arm in every environment, and the warehouse's token ratio, on the scripted model
	for env in $(BENCH_ENVS); do bin/stateproxy bench --env $$env --steps 200 --arms all || exit; done
	bin/stateproxy bench --steps 200,1000 --arms off,step

bench-live: build ## The warehouse on a small real model, acting in text and then with tools
	scripts/on-live-model bench $(LIVE_BENCH) --text
	scripts/on-live-model bench $(LIVE_BENCH)

eval-live: build ## eval of a short invented run, on a small real model
	scripts/on-live-model eval internal/cli/eval/testdata/courier.json --context-window 8192 --fold-after 400 --prices read=1 \
		--skill internal/cli/eval/testdata/courier --mode auto --keep 2 \
		--points 2 --parallel 1 --request '{"max_tokens":40}' --fold-timeout 20m --timeout 20m --budget 200ktokens --yes $(ARGS)
