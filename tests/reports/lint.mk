# The page's script is linted and formatted by Biome. `make check-page ARGS=--write` mends it.
BIOME_VERSION := 2.4.10
BIOME := .rig/biome-$(BIOME_VERSION)

.PHONY: check-page

$(BIOME):
	micromamba create --quiet --yes --prefix "$(CURDIR)/$@" \
		--override-channels --channel conda-forge biome=$(BIOME_VERSION) >/dev/null

check-page: | $(BIOME)
	$(BIOME)/bin/biome check --error-on-warnings $(ARGS)
