PEERS := inspect-ai==0.3.299 pydantic-evals==2.85.0 modelgauge==0.6.3

.PHONY: bench-models real-model

bench-models: .venv/.dev .rig/peers/installed
	$(BIN)/python -m benchmarks.models

# Each in an environment of its own, because their pins conflict with ours and with each other's.
.rig/peers/installed: | $(BIN)/uv
	for peer in $(PEERS); do \
		$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .rig/peers/$${peer%%=*} && \
		$(BIN)/uv pip install --quiet --compile-bytecode --python .rig/peers/$${peer%%=*} $$peer \
		|| exit; done
	@touch $@

real-model: .venv/.dev .rig/model-server/installed
	$(BIN)/python -m benchmarks.models_real $(ARGS)

.rig/model-server/installed:
	$(PYTHON) -m venv .rig/model-server
	.rig/model-server/bin/pip install --quiet torch==2.13.0 'transformers[serving]==5.27.1'
	@touch $@
