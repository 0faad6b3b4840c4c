! Regions of Fortran code, for a precision policy's [regions].
!
! A region ends in the procedure where it began, and its name is a literal. precision-fc knows this
! module by itself. For another compiler, add this file to the build: the calls then do nothing.
module precision_regions
  implicit none
contains
  subroutine precision_begin(name)
    character(*), intent(in) :: name
  end subroutine

  subroutine precision_begin_if(name, condition)
    character(*), intent(in) :: name
    logical, intent(in) :: condition
  end subroutine

  subroutine precision_end()
  end subroutine
end module
