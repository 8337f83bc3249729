// Two turns, sensed in one shot by one half of a Bell pair.
// That qubit turns by a about x, and then by b about z. The other qubit is a reference.
// Read in the Bell basis, every shot carries one unit of Fisher information about each angle.
OPENQASM 3.0;
include "stdgates.inc";

input float[64] a;
input float[64] b;
qubit[2] q;

h q[0];
cx q[0], q[1];

rx(a) q[0];
rz(b) q[0];

cx q[0], q[1];
h q[0];
