#!/bin/sh
# Turns cargo's static library into one object whose only global symbols are millpond's, so that it
# can be linked beside another Rust library, and does not stand in for libm or libgcc.
set -eu
ld=$1 objcopy=$2 ar=$3 archive=$4 out=$5

"$ld" --relocatable --force-group-allocation --whole-archive "$archive" -o "$out/millpond.o"
"$objcopy" --wildcard --keep-global-symbol='millpond_*' --strip-debug \
    --remove-section=.llvmbc --remove-section=.llvmcmd "$out/millpond.o"
rm -f "$out/libmillpond.a"
"$ar" rcs "$out/libmillpond.a" "$out/millpond.o"
