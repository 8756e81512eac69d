tensorwire_test(ops_test
  SOURCES accuracy_test.cc cast_test.cc oracle_test.cc
  LIBRARIES tensorwire_ops tensorwire_test_numerics)
