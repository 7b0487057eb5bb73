# The newest Python that regrade supports. The oldest is the one in .venv.
NEWEST := .rig/python-3.14

.PHONY: test-newest
setup: $(NEWEST)

$(NEWEST):
	@if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix "$(CURDIR)/$@" \
			--override-channels --channel conda-forge python=3.14 >/dev/null; \
	else echo "The tests on Python 3.14 will skip; for them, install micromamba."; fi

test-newest: setup
	$(BIN)/uv venv --quiet --clear --python $(NEWEST)/bin/python .rig/newest
	$(BIN)/uv pip install --quiet --python .rig/newest --constraint constraints.txt \
		--editable '.[all]' --group dev
	.rig/newest/bin/pytest --numprocesses auto --dist loadfile --quiet $(ARGS)
