tensorwire_program(first_program SOURCES first_program.cc LIBRARIES tensorwire::client)
