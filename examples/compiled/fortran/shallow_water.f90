! Shallow water on a periodic C grid, by Sadourny's scheme with leapfrog steps and a time filter.
! Lengths are in cells and speeds in cells a step, so f16 can hold them.
program shallow_water
  use grid
  implicit none
  real(wp), allocatable, dimension(:, :) :: u, v, p, u_old, v_old, p_old, du, dv, dp, cu, cv, z, h
  real(wp) :: x, y
  integer :: i, j, step

  call start()
  allocate (v(0:n + 1, 0:m + 1), source=0.0_wp)
  allocate (u, p, v_old, du, dv, dp, cu, cv, z, h, source=v)
  do j = 1, m
    do i = 1, n
      x = real(i, wp) / n
      y = real(rank * m + j, wp) / n
      p(i, j) = (1 + 4 * x * (1 - x) * y * (1 - y)) / 20
      u(i, j) = y * (1 - y) / 10
    end do
  end do
  call exchange(u)
  call exchange(p)
  u_old = u
  p_old = p
  do step = 1, steps
    call fluxes(cu, cv, z, h, u, v, p)
    call tendencies(du, dv, dp, cu, cv, z, h)
    call leap(u, u_old, du, step > 1)
    call leap(v, v_old, dv, step > 1)
    call leap(p, p_old, dp, step > 1)
  end do
  call show("u", u)
  call show("v", v)
  call show("p", p)
  call end_ranks()

contains

  subroutine fluxes(cu, cv, z, h, u, v, p)
    real(wp), dimension(0:n + 1, 0:m + 1) :: cu, cv, z, h, u, v, p
    integer :: i, j
    do j = 1, m
      do i = 1, n
        cu(i, j) = (p(i, j) + p(i - 1, j)) * u(i, j) / 2
        cv(i, j) = (p(i, j) + p(i, j - 1)) * v(i, j) / 2
        z(i, j) = 4 * (v(i, j) - v(i - 1, j) - u(i, j) + u(i, j - 1)) &
                  / (p(i, j) + p(i - 1, j) + p(i, j - 1) + p(i - 1, j - 1))
        h(i, j) = p(i, j) + (u(i, j)**2 + u(i + 1, j)**2 + v(i, j)**2 + v(i, j + 1)**2) / 4
      end do
    end do
    call exchange(cu)
    call exchange(cv)
    call exchange(z)
    call exchange(h)
  end subroutine

  subroutine tendencies(du, dv, dp, cu, cv, z, h)
    real(wp), dimension(0:n + 1, 0:m + 1) :: du, dv, dp, cu, cv, z, h
    integer :: i, j
    do j = 1, m
      do i = 1, n
        du(i, j) = (z(i, j) + z(i, j + 1)) * (cv(i, j) + cv(i - 1, j) + cv(i, j + 1) + cv(i - 1, j + 1)) / 8 &
                   - h(i, j) + h(i - 1, j)
        dv(i, j) = h(i, j - 1) - h(i, j) &
                   - (z(i, j) + z(i + 1, j)) * (cu(i, j) + cu(i + 1, j) + cu(i, j - 1) + cu(i + 1, j - 1)) / 8
        dp(i, j) = cu(i, j) - cu(i + 1, j) + cv(i, j) - cv(i, j + 1)
      end do
    end do
  end subroutine

  subroutine leap(now, old, change, has_old)
    real(wp), dimension(0:n + 1, 0:m + 1) :: now, old, change
    logical, intent(in) :: has_old
    real(wp) :: span, filter, next
    integer :: i, j
    span = merge(2, 1, has_old)
    filter = merge(0.001_wp, 0.0_wp, has_old)
    do j = 1, m
      do i = 1, n
        next = old(i, j) + span * change(i, j)
        old(i, j) = now(i, j) + filter * (next - 2 * now(i, j) + old(i, j))
        now(i, j) = next
      end do
    end do
    call exchange(now)
  end subroutine
end program
