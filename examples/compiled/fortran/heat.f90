! Heat in a periodic square, by explicit steps.
program heat
  use grid
  implicit none
  real(wp), allocatable :: t(:, :), next(:, :)
  real(wp) :: x, y
  integer :: i, j, step

  call start()
  allocate (t(0:n + 1, 0:m + 1), next(0:n + 1, 0:m + 1))
  do j = 1, m
    do i = 1, n
      x = real(i, wp) / n
      y = real(rank * m + j, wp) / n
      t(i, j) = 280 + 300 * x * (1 - x) * y * (1 - y)
    end do
  end do
  do step = 1, steps, 2
    call diffuse(next, t)
    call diffuse(t, next)
  end do
  call show("t", t)
  call end_ranks()

contains

  subroutine diffuse(new, t)
    real(wp) :: new(0:n + 1, 0:m + 1), t(0:n + 1, 0:m + 1)
    integer :: i, j
    call exchange(t)
    do j = 1, m
      do i = 1, n
        new(i, j) = t(i, j) + 0.2_wp * (t(i - 1, j) + t(i + 1, j) + t(i, j - 1) + t(i, j + 1) - 4 * t(i, j))
      end do
    end do
  end subroutine
end program
