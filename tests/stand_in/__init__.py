"""What stands in for a device, in the tests and in the scripts alike. Nothing here imports from either.

`server` is a stand-in for IBM's REST service, on loopback, for the real qiskit-ibm-runtime client to talk to.
It shows what the client and calib-hw do with each answer. It cannot show what IBM would answer.

`known_sensors`, `planted_qubit` and `fisher_trials` draw counts from a truth that is known.
"""
