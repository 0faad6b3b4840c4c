# For a profile: make CC=precision-cc FC=precision-fc
FC = gfortran
CFLAGS = -O2
FFLAGS = -O2

all: heat shallow_water

heat shallow_water: %: %.o grid.o ranks.o
	$(FC) $(FFLAGS) $^ $(LDLIBS) -o $@

heat.o shallow_water.o: %.o: %.f90 grid.o
	$(FC) $(FFLAGS) -c $<

grid.o: grid.F90
	$(FC) $(FFLAGS) $(CPPFLAGS) -c $<
