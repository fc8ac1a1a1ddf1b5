# Each target sets up what it needs: system packages on Debian and Ubuntu, and .venv.
# ARGS is passed on, as in: make test ARGS="-k weights"

VENV ?= .venv
PYTHON := "$(VENV)/bin/python"
SETUP := VENV="$(VENV)" sh scripts/setup
PYTEST := $(PYTHON) -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile

.PHONY: help demo test test-slow lint conformance fuzz bench race-arm

help:
	@echo "make demo         build ResNet50, classify a photo, check parity and benchmark"
	@echo "make test         linters, type checker and tests"
	@echo "make test-slow    tests on whole models, and long sweeps"
	@echo "make lint         linters and type checker alone"
	@echo "make conformance  ONNX's own operator test cases"
	@echo "make fuzz         fuzz the C++ parsers for ten minutes each (needs Clang and libFuzzer)"
	@echo "make bench        race LiteRT, ncnn, ONNX Runtime and OpenVINO on this machine"
	@echo "make race-arm     estimate that race on Arm boards, under QEMU (needs Debian 12 on x86-64)"

demo:
	@$(SETUP) demo
	@VENV="$(VENV)" sh scripts/demo

lint:
	@$(SETUP) dev
	@VENV="$(VENV)" sh scripts/lint

test: lint
	$(PYTEST) $(ARGS)

test-slow:
	@$(SETUP) dev clang torch
	$(PYTEST) -m slow $(ARGS)

conformance:
	@$(SETUP) dev
	$(PYTHON) -m tests.conformance $(ARGS)

fuzz:
	@$(SETUP) dev
	$(PYTHON) -m tests.fuzz $(ARGS)

bench:
	@$(SETUP) bench
	$(PYTHON) -m benchmarks $(ARGS)

race-arm:
	@$(SETUP) bench arm
	$(PYTHON) -m benchmarks.arm $(ARGS)
