PYTHON ?= python3
BIN := .venv/bin
OUT := runs/demo-$(shell date +%Y-%m-%d_%H-%M-%S)

.PHONY: demo test gpu install

demo: .venv/.demo
	$(BIN)/python train.py experiment=concepts backbone=convnext_tiny data=generated data.root=runs/data out=$(OUT)/train
	$(BIN)/python eval.py ckpt=$(OUT)/train/model.ckpt data=generated data.root=runs/data out=$(OUT)/eval
	$(BIN)/python -m vidrec.data.generated $(OUT)/new-footage
	$(BIN)/vidrec predict ckpt=$(OUT)/train/model.ckpt input=$(OUT)/new-footage/videos out=$(OUT)/predict
	@echo "Open $(OUT)/train/report.html and $(OUT)/predict/report.html"

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/pytest -n 2

gpu: .venv/.dev
	@$(BIN)/python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch sees no CUDA GPU.')"
	@$(BIN)/python -c "import torch; print(torch.cuda.get_device_name())"
	$(BIN)/pytest -m cuda
	$(BIN)/python -m benchmarks all --device cuda --quick

install: .venv/.demo

.venv/.%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$*]'
# Some peers need plain OpenCV, which installs over the contrib build that has DeepFlow.
	test $* != dev || $(BIN)/pip install --quiet --force-reinstall --no-deps opencv-contrib-python-headless
	touch $@
