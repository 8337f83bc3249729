// A Ramsey experiment, in which the parameter is the length of a delay.
// The rz adds a fringe of one turn every 20 microseconds to the qubit's own detuning.
OPENQASM 3.0;
include "stdgates.inc";

input duration wait;
qubit q;

sx q;
delay[wait] q;
rz(2 * pi * wait / 20us) q;
sx q;
