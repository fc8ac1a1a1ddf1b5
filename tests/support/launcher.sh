#!/bin/sh
# CMake runs the compiler through this. Of two -O flags, the last one counts.
exec "$@" ${EDGEINFER_TEST_OPTIMISATION:+"$EDGEINFER_TEST_OPTIMISATION"}
