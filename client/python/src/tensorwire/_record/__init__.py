"""Records operations and writes, and turns them into requests that do not wait for one another.

nodes        Values, as a graph of ops over tensors and numbers
users        Which values are computed from a value
placement    Which client an array belongs to, if it was made without one
views        Storage, whose value a write changes, and NumPy's views of it
arrays       What an array consists of
drafts       Formulas that have no nodes yet
direct       Sending a draft as it is
orders       The order in memory that NumPy would give a result
printer      A graph as the text of a program
programs     The program of a request, which is printed once for each form of graph
jobs         One request, and what becomes of its nodes
storing      Which lazy values become tensors, and when
routines     Calls with several results, or with a status, which are sent at once
cuts         Keeping the graph of a loop short
orphans      Freeing the tensors that only lazy values need
writes       Assignment
temporaries  Whether the value of an assignment ends with its statement
traces       Keeping the graph of a function whole, for `grad` or a loop
loops        The body of a loop
reads        What waits for the server
known        Numbers that the client works out itself, to spare a wait
failures     Who hears of a request that failed while nobody waited
pickles      A graph in a form for another process
"""
