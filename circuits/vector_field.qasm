// A field with the components a along x and b along z, which act at once on one half of a Bell pair.
// The other qubit is a reference. The Bell basis tells how far the field turned the qubit, and about which axis.
// rv is Qiskit's RVGate: a turn about the vector that is given, by that vector's length.
OPENQASM 3.0;
include "stdgates.inc";

input float[64] a;
input float[64] b;
qubit[2] q;

h q[0];
cx q[0], q[1];

rv(a, 0, b) q[0];

cx q[0], q[1];
h q[0];
