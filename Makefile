PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/ready
MINIO := .venv-minio/ready
POSTGRES := .venv-postgres/ready

# The tests start thousands of processes. Modules are compiled once, when one first needs them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test test-slow test-newest test-sdk test-worker test-image test-faults demo generate lint pin

test: $(READY) $(MINIO) $(POSTGRES)
	$(BIN)/pytest -q -n 3 --dist worksteal -m 'not slow'

test-slow: $(READY) $(MINIO) $(POSTGRES)
	$(BIN)/pytest -q -n 3 --dist worksteal -m slow

# The same tests with what a new user gets: the newest Python, and no pinned version.
NEWEST_PYTHON := 3.15
test-newest: .venv-newest/ready $(MINIO) $(POSTGRES)
	.venv-newest/bin/python -m pip install -q --no-compile -U --upgrade-strategy eager -e '.[dev]'
	.venv-newest/bin/pytest -q -n 3 --dist worksteal -m 'not slow'

.venv-newest/ready: Makefile
	rm -rf $(@D)
	python$(NEWEST_PYTHON) -m venv $(@D) || \
		micromamba create -qy -p $(CURDIR)/$(@D) -c conda-forge python=$(NEWEST_PYTHON) pip
	touch $@

# Versions 2 and 3 of the SageMaker SDK cannot share an environment.
test-sdk: .venv-sagemaker-2.257.7/ready .venv-sagemaker-3.27.0/ready
	for ready in $^; do $${ready%ready}bin/pytest -q tests/backends/sagemaker/test_sagemaker_sdk.py || exit; done

# Of version 3 only the part that trains: the others bring in gigabytes, PyTorch among them.
.venv-sagemaker-2.257.7/ready: SDK = sagemaker==2.257.7
.venv-sagemaker-3.27.0/ready: SDK = sagemaker-core==2.27.0 sagemaker-train==1.27.0
.venv-sagemaker-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q --no-compile -e . $(SDK) 'moto[server]' hypothesis psutil pytest
	$(@D)/bin/pip install -q --no-deps sagemaker==$*
	touch $@

# The worker is shipped into images with other versions than ours.
test-worker: $(READY) .venv-worker-3.10/ready .venv-worker-3.12/ready
	for version in 3.10 3.12; do \
		IMAGE_PYTHON=$(CURDIR)/.venv-worker-$$version/bin/python \
		$(BIN)/pytest -q -n 2 tests/backends/test_our_worker.py tests/backends/test_experts.py \
			tests/backends/test_tuning.py -k script || exit; \
	done
	IMAGE_PYTHON=$(CURDIR)/.venv-worker-3.10/bin/python $(BIN)/pytest -q tests/models/serving -k oldest

.venv-worker-3.10/ready: WORKER = xgboost-cpu==3.0.5 numpy==2.1.0 pyarrow==22.0.0
.venv-worker-3.12/ready: WORKER = xgboost-cpu numpy pyarrow
.venv-worker-%/ready:
	python$* -m venv $(@D) || micromamba create -qy -p $(CURDIR)/$(@D) -c conda-forge python=$* pip
	$(@D)/bin/python -m pip install -q --no-compile $(WORKER)
	touch $@

# With --on sagemaker, the whole package is shipped into AWS's image; with export, a part of it.
test-image: $(READY) .venv-image/ready
	IMAGE_PYTHON=$(CURDIR)/.venv-image/bin/python IMAGE_WHEELS=$(CURDIR)/.venv-image/wheels \
	$(BIN)/pytest -q tests/backends/sagemaker/test_table_hosts.py tests/models/serving

.venv-image/ready: tests/backends/sagemaker/image-3.2-0.txt $(READY)
	rm -rf $(@D)
	python3.12 -m venv $(@D) || micromamba create -qy -p $(CURDIR)/$(@D) -c conda-forge python=3.12 pip
	$(@D)/bin/python -m pip install -q --no-compile -r $<
	$(BIN)/python -c "from gbdtlaunch.backends.sagemaker.tables.shipping import download_wheels; \
		download_wheels('$(@D)/wheels')"
	touch $@

test-faults: $(READY) $(MINIO)
	$(BIN)/python -m experiments.faults.campaign --loopback --trials 9
	$(BIN)/python -m experiments.faults.retries --trials 1 --racers 0 --seed 3

# The tests of races in a bucket need a real S3 server. They use one on the PATH, if there is one.
$(MINIO):
	command -v minio || micromamba create -qy -p $(CURDIR)/$(@D) -c conda-forge minio-server
	mkdir -p $(@D)
	touch $@

# Likewise, the tests of SQL sources start a real PostgreSQL. Root runs it as another user, who may
# not be able to enter the checkout.
POSTGRES_PREFIX ?= $(if $(filter 0,$(shell id -u)),/opt/gbdtlaunch-postgres,$(CURDIR)/$(@D)/conda)
$(POSTGRES):
	mkdir -p $(@D)
	command -v initdb || { micromamba create -qy -p $(POSTGRES_PREFIX) -c conda-forge postgresql && \
		ln -sfn $(POSTGRES_PREFIX)/bin $(@D)/bin; }
	touch $@

demo: $(READY)
	$(BIN)/gbdtlaunch demo

# Everything that follows from the options in gbdtlaunch/config/sections/.
generate: $(READY)
	$(BIN)/python -m tools.generate

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q --no-compile -c constraints.txt -e '.[dev]'
	touch $@

# Run on the oldest supported Python, so that every pin installs there.
pin:
	$(PYTHON) -m venv --clear .venv-pin
	.venv-pin/bin/pip install -q -e '.[dev]'
	.venv-pin/bin/pip list --format=freeze --exclude-editable --exclude pip --exclude setuptools > constraints.txt
	rm -r .venv-pin
