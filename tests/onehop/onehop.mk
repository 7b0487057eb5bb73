setup: .rig/trapi/installed

.rig/trapi/installed: tests/onehop/gandalf-requirements.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .rig/trapi
	$(BIN)/uv pip sync --quiet --compile-bytecode --python .rig/trapi $<
	@touch $@
